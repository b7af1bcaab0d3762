"""What the model has seen and done, in the form that retention works on.

- `activity`: `ActivityLog`, the recent messages by kind.
- `observations`: `Observation` and `ObservationCache`, their parsed content.
- `anchors`: `SourceFiles`, which finds the lines of an observation in a file's current content.
- `names`: the identifiers and ids in a line.
"""
