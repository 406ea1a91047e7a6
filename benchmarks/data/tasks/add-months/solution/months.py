import calendar


def add_months(day, months):
    year, index = divmod(day.year * 12 + day.month - 1 + months, 12)
    last = calendar.monthrange(year, index + 1)[1]
    return day.replace(year, index + 1, min(day.day, last))
