#[eventbus::events]
enum Order {}

fn main() {}
