load_from:
  - python_module:
      module_name: backline.definitions
      location_name: backline
