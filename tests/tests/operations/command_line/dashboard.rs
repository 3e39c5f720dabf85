use eventbus_tests::support::Child;

use super::program::Program;
use super::with_dead_letters;
use crate::http::request;
use crate::stores::Store;

on_each_store!(without_a_token_it_answers_only_to_loopback_names, with_a_token_it_asks_for_it);

async fn serve(store: &Store, options: &[&str]) -> (Child, String) {
    with_dead_letters(store, &["sold out"]).await.stop().await.unwrap();
    let arguments = [&["dashboard", "--listen", "127.0.0.1:0"], options].concat();
    let served = Child::spawn(&mut Program::on(store).command(&arguments));
    let announced = served.stdout.wait_for_line("http://").await;
    let address = announced.split_once("http://").unwrap().1.trim_end_matches('/').to_owned();
    (served, address)
}

async fn without_a_token_it_answers_only_to_loopback_names(store: Store) {
    let (mut served, address) = serve(&store, &[]).await;
    for (host, status) in [
        (&*address, 200),
        ("LOCALHOST:9000", 200),
        ("[::1]:9000", 200),
        ("shop.example", 403),
        ("localhost.shop.example", 403),
        ("127.0.0.1.shop.example", 403),
    ] {
        let reply = request(&address, "GET /", &[&format!("Host: {host}")]).await;
        assert_eq!((reply.status, reply.body.contains("stock")), (status, status == 200), "{host}");
    }
    let program = Program::on(&store);
    program.run(&["dashboard", "--listen", &address]).await.failed(1, "--listen");
    program.run(&["dashboard", "--listen", "0.0.0.0:0"]).await.failed(2, "needs a token");
    program.run(&["dashboard", "--token", "short"]).await.failed(2, "16 characters");
    program.run(&["dashboard", "--token", &" ".repeat(16)]).await.failed(2, "16 characters");
    served.signal("TERM").await;
    assert!(served.wait().await.success());
}

async fn with_a_token_it_asks_for_it(store: Store) {
    let (_served, address) = serve(&store, &["--token", "0123456789abcdef", "--read-only"]).await;
    // `me:0123456789abcdef`, and the same without its last character.
    let right = "Authorization: Basic bWU6MDEyMzQ1Njc4OWFiY2RlZg==";
    let wrong = "Authorization: Basic bWU6MDEyMzQ1Njc4OWFiY2Rl";
    for headers in [&[][..], &[wrong]] {
        let reply = request(&address, "GET /", headers).await;
        assert!(reply.status == 401 && reply.header("www-authenticate").is_some(), "{reply:#?}");
    }
    assert_eq!(request(&address, "GET /", &[right, "Host: ops.example"]).await.status, 200);
    let bearer = "Authorization: Bearer 0123456789abcdef";
    assert_eq!(request(&address, "GET /", &[bearer]).await.status, 200);
    let change = request(&address, "POST /resubmit", &[right, "Sec-Fetch-Site: same-origin"]).await;
    assert!(change.status == 403 && change.body.contains("read-only"), "{change:#?}");
}
