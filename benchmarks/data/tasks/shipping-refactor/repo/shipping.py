def letter_price(grams):
    count = grams // 50
    if grams % 50:
        count += 1
    return 80 * count


def parcel_price(grams):
    count = grams // 1000
    if grams % 1000 or not grams:
        count += 1
    return 400 + 150 * count
