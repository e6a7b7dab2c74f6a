from stats import median


def test_odd_count():
    assert median([9, 1, 4]) == 4


def test_even_count():
    assert median([10, 1, 2, 7]) == 4.5
    assert median([3, 103]) == 53
