//! One endpoint with several users.

cases![];
