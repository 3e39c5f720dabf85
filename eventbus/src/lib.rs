#![allow(dead_code, unused_imports)]
mod engine;
mod policy;
mod vocabulary;
