//! The async forms.

cases![];
