"""The duct paper's CNN-GRU with multi-head attention (its Table 2)."""
