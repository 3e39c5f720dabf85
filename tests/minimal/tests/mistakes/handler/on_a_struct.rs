#[eventbus::consumer]
struct Billing;

fn main() {}
