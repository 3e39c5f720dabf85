//! The axum example, run as its own documentation says.

use eventbus_tests::support::{Child, PostgresDatabase, eventually};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::Command;

/// The status and the body.
async fn request(address: &str, line: &str) -> String {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(format!("{line} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();
    format!("{} {}", response.split(' ').nth(1).unwrap(), response.lines().last().unwrap())
}

#[tokio::test]
async fn a_payment_made_before_any_worker_has_run_gets_its_invoice_and_receipt() {
    let database = PostgresDatabase::new().await;
    let shop = |arguments: &[&str]| {
        Child::spawn(
            Command::new(env!("CARGO_BIN_EXE_shop"))
                .args(arguments)
                .env("DATABASE_URL", database.url()),
        )
    };
    let web = shop(&["web", "127.0.0.1:0"]);
    let address = &web.stdout.wait_for_line("listening on ").await.replace("listening on ", "");
    assert_eq!(request(address, "GET /ready").await, "200 ready");
    assert_eq!(request(address, "POST /orders/1/payment").await, "200 paid");
    assert_eq!(request(address, "POST /orders/1/payment").await, "409 no unpaid order has this ID");
    assert_eq!(request(address, "GET /orders/1").await, "200 paid, no invoice yet");

    let worker = shop(&["worker"]);
    worker.stdout.wait_for_line("receipt for order 1,").await;
    let show = async || request(address, "GET /orders/1").await;
    eventually("an invoice", async || show().await != "200 paid, no invoice yet").await;
    assert_eq!(show().await, "200 paid, invoice 1");
    for mut process in [web, worker] {
        process.signal("TERM").await;
        assert!(process.wait().await.success());
    }
}
