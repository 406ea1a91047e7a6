def _key(version):
    numbers, _, pre_release = version.partition("-")
    return [int(part) for part in numbers.split(".")], not pre_release, pre_release


def newest(versions):
    return max(versions, key=_key)


def needs_update(installed, available):
    return _key(newest(available)) > _key(installed)
