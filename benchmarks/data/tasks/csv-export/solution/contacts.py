def _field(text):
    is_plain = not set(text) & set(',"\r\n')
    return text if is_plain else '"' + text.replace('"', '""') + '"'


def export(rows):
    return "".join((",".join(map(_field, row)) or '""') + "\n" for row in rows)
