"""The typed settings, overrides and sweeps.

A default stands beside its setting: in `autoencoders.py` for [data], [model], [ring] and
[training], in `optimisers.py` for [problem] and the shared part of [search], and in `settings.py`
for [job]. An optimiser's own settings are in its file under `search/`. A default that depends on
another setting is filled in by `resolver.py`, which asks the method's class for some of them.
"""
