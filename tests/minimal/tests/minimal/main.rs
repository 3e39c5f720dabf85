//! What the compiler and the linker make of the attributes.

mod layout;
mod linking;
mod mistakes;
