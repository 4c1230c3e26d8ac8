"""Approximate leave-one-out (Rad and Maleki, 2020): each row's loss after a Newton step without it."""
