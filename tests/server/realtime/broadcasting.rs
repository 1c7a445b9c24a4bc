//! The Pusher protocol on one server. `tests/readers` has the real clients.

use super::pusher::*;
use super::*;
use crate::isolation::{Neighbours, php};

const REFUSED: &str = "pusher:subscription_error";

#[test]
fn a_pusher_client_gets_only_pusher_events_and_its_id_reaches_nothing() {
    let server = broadcasting().start();
    let mut client = Client::on(&server, "user.42");
    let socket_id = client.id.clone();
    let mut plain = connect(&server, &format!("topics[]=user.42&topics[]={socket_id}"));
    let id = id_of(&mut plain);
    client.subscribe(&server, &id, None).expect(SUCCEEDED);
    let private = [
        "secret",
        r#"{"event":"e"}"#,
        r#"{"event":"e","channel":"user.43"}"#,
        r#"{"channel":"user.42"}"#,
        r#"["e","user.42"]"#,
    ];
    for text in private {
        run(&server, &format!("oxphp_publish('user.42', '{text}');"));
        assert_eq!(plain.text(), text);
    }
    let publish = |topic: &str| {
        let event = json!({ "event": "e", "channel": topic, "data": {} });
        run(&server, &format!("oxphp_publish('{topic}', '{event}');"));
    };
    for topic in [&id, &socket_id] {
        publish(topic);
        assert!(plain.text().contains(topic));
    }
    let code =
        format!("oxphp_subscribe('{socket_id}', 'user.42'); oxphp_disconnect('{socket_id}');");
    run(&server, &code);
    client.assert_quiet();

    publish("user.42");
    trigger(&server, "user.42", "triggered");
    for name in ["e", "triggered"] {
        assert_eq!(client.next()["event"], name);
        assert_eq!(plain.text().parse::<Value>().unwrap()["event"], name);
    }
    plain.close(1000, "");
    server.wait_for_metric("oxphp_websocket_connections", 1);
    publish(&id);
    client.assert_quiet();
}

#[test]
fn a_signature_holds_for_one_socket_channel_and_user() {
    let server = broadcasting().start();
    let (mut client, other) = (Client::connect(&server), Client::connect(&server));
    let own = |text: &str| sign(&server, &format!("{}:{text}", client.id));
    let claims = [
        json!({ "channel": "private-a" }),
        json!({ "channel": "private-encrypted-a", "auth": "key:" }),
        json!({ "channel": "private-a", "auth": own("private-b") }),
        json!({ "channel": "private-a", "auth": own("private-a").replace("key", "other") }),
        json!({ "channel": "private-a", "auth": sign(&server, &format!("{}:private-a", other.id)) }),
        json!({ "channel": "presence-a", "auth": own("presence-a") }),
        json!({ "channel": "presence-a", "auth": own("presence-a:{}"), "channel_data": "{}" }),
        json!({ "channel": "presence-a", "auth": own(r#"presence-a:{"user_id":1}"#), "channel_data": r#"{"user_id":2}"# }),
        json!({ "channel": "#server-to-user-1", "auth": own("#server-to-user-1") }),
    ];
    for claim in claims {
        let refusal = client
            .send("pusher:subscribe", claim.clone())
            .expect(REFUSED);
        assert_eq!(refusal["status"], 401, "{claim}");
        trigger(&server, claim["channel"].as_str().unwrap(), "e");
    }
    let forged = json!({ "auth": "key:00", "user_data": r#"{"id":"1"}"# });
    assert_eq!(
        client.send("pusher:signin", forged).expect("pusher:error")["code"],
        4009
    );
    client.sign_in(&server, "1").expect("pusher:signin_success");
    client.sign_in(&server, "2").expect("pusher:error");
    client
        .subscribe(&server, "#server-to-user-2", None)
        .expect(REFUSED);
    let list = client
        .subscribe(&server, "presence-a", None)
        .expect(SUCCEEDED);
    assert_eq!(list["presence"]["ids"], json!(["1"]));
}

#[test]
fn client_events_need_a_signed_channel_and_skip_their_sender() {
    let server = broadcasting().start();
    let [mut ann, mut bob] = [(); 2].map(|()| Client::on(&server, "private-a"));
    for client in [&mut ann, &mut bob] {
        client.subscribe(&server, "open", None).expect(SUCCEEDED);
    }
    bob.subscribe(&server, "private-b", None).expect(SUCCEEDED);
    let big = json!("x".repeat(33_000));
    for (channel, data) in [
        ("open", json!(1)),
        ("private-b", json!(1)),
        ("private-a", big),
    ] {
        assert_eq!(
            ann.whisper(channel, data).expect("pusher:error")["code"],
            4301
        );
    }
    for text in ["{", "[]", r#"{"event":"said","channel":"private-a"}"#] {
        ann.socket.send(text);
        ann.expect("pusher:error");
    }
    ann.socket
        .send(r#"{"event":"client-x","channel":"private-a","data":{"a":1},"user_id":"9"}"#);
    ann.assert_quiet();
    let event = json!({ "event": "client-x", "channel": "private-a", "data": { "a": 1 } });
    assert_eq!(bob.next(), event);
    ann.send("pusher:unsubscribe", json!({ "channel": "private-a" }));
    ann.whisper("private-a", json!(1)).expect("pusher:error");
    bob.assert_quiet();

    wait_until("a burst of client events to be cut short", || {
        (0..150).for_each(|_| _ = bob.whisper("private-b", json!(1)));
        bob.send("pusher:ping", json!({})).next()["data"]["code"] == 4301
    });
}

#[test]
fn a_user_with_several_sockets_comes_and_goes_once() {
    let server = broadcasting().start();
    let (mut ann, _) = Client::present(&server, "ann");
    let [(bob, _), (mut again, ids)] = [(); 2].map(|()| Client::present(&server, "bob"));
    assert_eq!(ids, json!(["ann", "bob"]));
    ann.expect_member("added", "bob");
    let counts = json!({ "occupied": true, "subscription_count": 3, "user_count": 2 });
    let call = "channels/presence-room?info=user_count,subscription_count";
    assert_eq!(ask(&server, call), counts);
    drop(bob);
    wait_until("the socket to go", || ask(&server, call) != counts);
    ann.assert_quiet();
    post(&server, "users/bob/terminate_connections", json!({})).assert_status(200);
    ann.expect_member("removed", "bob");
    assert_eq!(again.socket.wait_for_close(), 4009);
    drop(ann);
    wait_until("the channel to go", || {
        ask(&server, "channels") == json!({ "channels": {} })
    });
}

#[test]
fn the_api_refuses_forged_old_and_oversized_requests_whole() {
    let server = broadcasting()
        .env("REALTIME_MAX_MESSAGE_BYTES", "8000")
        .start();
    let mut client = Client::on(&server, "a");
    let event = json!({ "name": "e", "channel": "a", "data": "{}" });
    let body = event.to_string();
    let signed = |age| signed_target(&server, "events", &body, age);
    for (target, body) in [
        ("/apps/7/events".into(), body.clone()),
        (signed(700), body.clone()),
        (signed(-700), body.clone()),
        (signed(0), body.replace("{}", "[]")),
        (signed(0) + "&info=x", body.clone()),
        (signed(0).replace("/events", "/batch_events"), body.clone()),
        (signed_target(&server, "events", "", 0), body.clone()),
    ] {
        server.request(&target).body(body).send().assert_status(401);
    }
    let with = |key: &str, value: Value| {
        let mut event = event.clone();
        event[key] = value;
        event
    };
    for (call, body, status) in [
        ("events", with("data", json!("x".repeat(8000))), 413),
        ("events", with("channels", json!(vec!["b"; 100])), 400),
        ("events", with("channels", json!(["no spaces"])), 400),
        (
            "events",
            with("name", json!("pusher_internal:member_added")),
            400,
        ),
        ("events", json!({ "name": "e", "channel": "a" }), 400),
        (
            "batch_events",
            json!({ "batch": [event, with("name", json!(""))] }),
            400,
        ),
        ("batch_events", json!({ "batch": vec![&event; 101] }), 400),
        ("other", event.clone(), 404),
    ] {
        post(&server, call, body).assert_status(status);
    }
    post(&server, "events", with("socket_id", json!(client.id))).assert_status(200);
    client.assert_quiet();
    server
        .request(&signed(500))
        .body(body)
        .send()
        .assert_status(200);
    client.expect("e");
}

#[test]
fn a_socket_is_bounded_and_other_paths_stay_the_applications() {
    let server = broadcasting()
        .file("app/chat/index.php", "<?php echo 'own';")
        .start();
    for (target, code) in [
        ("/app/other?protocol=7&client=js", 4001),
        ("/app/key?protocol=4", 4007),
        ("/app/key", 4008),
    ] {
        assert_eq!(WebSocket::open(&server, target).wait_for_close(), code);
    }
    let refusal = |target, headers| WebSocket::try_open(&server, target, headers).err().unwrap();
    refusal("/app/key?protocol=7", &["Origin: https://evil.test"]).assert_status(403);
    refusal("/app/chat/", &[]).assert_contains("own");
    server.get("/apps/77/channels").assert_status(404);

    let mut client = Client::connect(&server);
    let mut join = |name: String| {
        client
            .send("pusher:subscribe", json!({ "channel": name }))
            .next()
    };
    assert_eq!(join("x".repeat(201))["event"], "pusher:error");
    (0..100).for_each(|it| assert_eq!(join(format!("c{it}"))["event"], SUCCEEDED));
    assert_eq!(join("c100".into())["data"]["type"], "LimitReached");
    assert_eq!(join("c0".into())["event"], SUCCEEDED);
    let user = json!({ "user_id": 1, "user_info": "x".repeat(9000) });
    client
        .subscribe(&server, "presence-a", Some(user))
        .expect(REFUSED);
    client.socket.send(&"x".repeat((1 << 20) + 1));
    assert_eq!(client.socket.wait_for_close(), 1009);
    assert!(!server.internal().get("/config").text().contains(SECRET));

    let log = realtime()
        .env("BROADCAST_APP_SECRET", SECRET)
        .fail_to_start();
    log.expect("ERROR", "set all of BROADCAST_APP_ID");
    assert_eq!(log.count(SECRET), 0);
}

#[test]
fn credentials_belong_to_one_site_and_only_their_change_ends_its_sockets() {
    let mut sites = Neighbours::new();
    sites.builder = sites.builder.env("BROADCAST_APP_SECRET", "of all");
    sites.shop +=
        "broadcast_app_id = '7'\nbroadcast_app_key = 'key'\nbroadcast_app_secret = 'old'\n";
    let Some(server) = sites.start() else { return };
    let secret_of = |site| php(&server, site, "return getenv('BROADCAST_APP_SECRET');");
    assert_eq!(
        [secret_of("shop"), secret_of("blog")],
        [json!("old"), json!(false)]
    );
    let open = |host| WebSocket::try_open(&server, "/app/key?protocol=7", &[host]);
    open("Host: blog.test").err().unwrap().assert_status(404);
    let mut client = Client::greeted(open("Host: shop.test").unwrap());
    server.reload();
    client.assert_quiet();
    sites.shop = sites.shop.replace("'old'", "'new'");
    sites.save();
    server.reload();
    assert_eq!(client.socket.wait_for_close(), 4200);
    assert_eq!(secret_of("shop"), "new");
}
