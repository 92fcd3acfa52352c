"""The attributes by which the CF conventions say what an array's numbers stand for."""

PACKING = "scale_factor", "add_offset"
LIMITS = "valid_range", "valid_min", "valid_max"
# An array's fingerprint takes them in this order, so another order would change run ids.
ATTRIBUTES = *PACKING, "_Unsigned", "_FillValue", "missing_value", *LIMITS
