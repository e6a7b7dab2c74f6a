import unittest

from fees import shipping


class Shipping(unittest.TestCase):
    def test_small_order(self):
        self.assertEqual(shipping(49), 5)

    def test_order_at_the_limit(self):
        self.assertEqual(shipping(50), 0)

    def test_large_order(self):
        self.assertEqual(shipping(51), 0)
        self.assertEqual(shipping(900), 0)
