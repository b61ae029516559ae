"""Formulas: the expression language of Fable, in fields, conditions and solvers."""
