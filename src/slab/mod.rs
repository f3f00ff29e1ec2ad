//! An owned block of values in C order.
