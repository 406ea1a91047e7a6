def newest(versions):
    return max(versions)


def needs_update(installed, available):
    return newest(available) > installed
