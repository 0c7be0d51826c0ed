//! Messages written and read in place.

cases![];
