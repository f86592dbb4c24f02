"""A Datalog engine for a part of Soufflé's language, with the semiring as a parameter. It knows no model.

A program passes through these modules in order:

    parser, statements, declarations   from text to a `Program`, whose parts are in `syntax`
    strata                             the order in which its relations are computed
    plans, joins, terms, weights       each rule as functions of a row, made of `steps` and the arithmetic of `values`
    engine                             the fixpoint, held in `relations`
"""
