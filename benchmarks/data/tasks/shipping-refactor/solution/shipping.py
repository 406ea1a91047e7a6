def steps(grams, size):
    return -(-grams // size)


def letter_price(grams):
    return 80 * steps(grams, 50)


def parcel_price(grams):
    return 400 + 150 * (steps(grams, 1000) if grams else 1)
