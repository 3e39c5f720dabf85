#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

#[eventbus::consumer]
async fn bill(_: &Paid) {
    let total = std::rc::Rc::new(7);
    tokio::task::yield_now().await;
    println!("{total}");
}

fn main() {}
