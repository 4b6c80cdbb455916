"""The stated model's posterior: in closed form, sampled by NUTS, or along factors. Start at ``inference``."""
