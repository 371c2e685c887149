def training_bytes(*a):
    return 1


def prediction_bytes(*a):
    return 1
