//! What the compiler and the linker make of the attributes.

mod linking;
mod mistakes;
