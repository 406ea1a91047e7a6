# For `dagster dev -w workspace.yaml`: Backline on a development home, .dev_home in this folder.
load_from:
  - python_module:
      module_name: backline.dev
      location_name: backline
