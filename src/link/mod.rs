//! Lanes to ranks that share no memory, over an unreliable datagram link.
