//! A write: a whole object is one put, and any other is merged by compare-and-swap.

mod bands;
mod job;
mod local;
mod rules;
mod run;

pub(crate) use bands::BandWriter;
