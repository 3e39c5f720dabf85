//! Who is let in.

use eventbus::Memory;

use super::*;
use crate::shop::shop;

const PATHS: [(&str, &str); 4] =
    [("GET", "overview"), ("GET", "style.css"), ("GET", "nothing"), ("POST", "discard")];

#[tokio::test]
async fn a_token_is_taken_as_a_password_or_a_bearer_and_guards_every_path() {
    let broker = shop([]).run(Memory).await.unwrap();
    let dashboard = Dashboard::new(broker.admin()).token("secret\n");
    assert!(!format!("{dashboard:?}").contains("secret"));
    let site = Site::serve(dashboard.read_only(true)).await;
    // `me:secret`.
    for right in ["Authorization: Basic bWU6c2VjcmV0", "Authorization: Bearer secret"] {
        let reply = site.send("GET", "overview", &[right]).await;
        assert!(reply.status == 200 && reply.body.contains("Read-only"), "{reply:#?}");
    }
    // The last is `secret:`.
    for wrong in ["Bearer secre", "Bearer secrets", "Bearer ", "secret", "Basic c2VjcmV0Og=="] {
        for (method, path) in PATHS {
            let reply = site.send(method, path, &[&format!("Authorization: {wrong}")]).await;
            assert!(
                reply.status == 401 && reply.header("www-authenticate").is_some(),
                "{reply:#?}"
            );
        }
    }
    assert_eq!(request(&site.address, &format!("GET {PREFIX}"), &[]).await.status, 401);
}

#[tokio::test]
async fn a_blank_token_admits_nobody_and_says_why() {
    let broker = shop([]).run(Memory).await.unwrap();
    for blank in ["", " \n"] {
        let site = Site::serve(Dashboard::new(broker.admin()).token(blank)).await;
        // `me:`.
        for headers in [&[][..], &["Authorization: Basic bWU6"], &["Authorization: Bearer "]] {
            let reply = site.send("GET", "overview", headers).await;
            assert!(reply.status == 403 && reply.body.contains("token is blank"), "{reply:#?}");
        }
    }
}

#[tokio::test]
async fn a_check_decides_each_request() {
    let broker = shop([]).run(Memory).await.unwrap();
    let dashboard = Dashboard::new(broker.admin())
        .authorize(|request| request.headers.get("x-role").is_some_and(|it| it == "operator"));
    let site = Site::serve(dashboard).await;
    assert_eq!(site.send("GET", "overview", &["X-Role: operator"]).await.status, 200);
    for (method, path) in PATHS {
        let reply =
            site.send(method, path, &["X-Role: guest", "Sec-Fetch-Site: same-origin"]).await;
        assert!(reply.status == 403 && reply.body.contains("You may not"), "{reply:#?}");
    }
}
