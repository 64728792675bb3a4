"""Deep sequential Monte Carlo tree search (Duan et al.), for finding a signal's source.

Two networks guide the search: SAP predicts a node's action prior, and RAP predicts the rewards or
values that replace a rollout. The `memory` setting selects a variant, which consists of a `Variant`
(variants.py: what settings need, without torch) and a `Searcher` (one `*_searcher.py` module).
"""
