//! Two servers and a real Redis.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use test_support::{Certificate, Redis, Relay, Signal, Site, free_addr};

use super::event_streams::{event, listen};
use super::pusher::*;
use super::*;
use crate::command_line::Ended;
use crate::isolation::{Neighbours, php};

const CONNECTED: &str = "oxphp_cluster_connected";
const PEERS: &str = "oxphp_cluster_peers";

fn member(url: &str) -> ServerBuilder {
    (broadcasting().env("PAGE_CACHE", "on")).env("CLUSTER_REDIS_URL", url)
}

/// They have heard each other.
fn pair(urls: [&str; 2]) -> [Server; 2] {
    let servers = urls.map(|url| member(url).start());
    servers.iter().for_each(|it| it.wait_for_metric(PEERS, 1));
    servers
}

/// The page is stored afterwards.
fn is_hit(server: &Server, tag: &str) -> bool {
    let response = server.get(&format!("/page.php?tag={tag}"));
    response.header("cache-status") == Some("oxphp; hit")
}

#[track_caller]
fn store(server: &Server, tag: &str) {
    wait_until("the page to be stored", || is_hit(server, tag));
}

/// Returns once all that `from` has told so far has taken effect on `to`.
#[track_caller]
fn catch_up(from: &Server, to: &Server) {
    let mut socket = connect(to, "topics[]=mark");
    run(from, "oxphp_publish('mark', 'here');");
    assert_eq!(socket.text(), "here");
}

fn users(server: &Server) -> Vec<Value> {
    let list = ask(server, "channels/presence-room/users");
    Vec::from_iter(
        list["users"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["id"].clone()),
    )
}

#[test]
fn messages_and_orders_reach_the_other_server_once_and_no_spy() {
    let redis = Redis::start();
    let [one, two] = pair([&redis.url(); 2]);
    let (mut near, mut far) = (connect(&one, "topics[]=a"), connect(&two, "topics[]=a"));
    let id = id_of(&mut far);
    let mut spies = [&one, &two].map(|it| connect(it, &format!("topics[]={id}")));
    let code = format!(
        "for ($i = 0; $i < 3000; $i++) oxphp_publish('a', (string) $i);
        oxphp_subscribe('{id}', 'b'); oxphp_unsubscribe('{id}', 'a'); oxphp_publish('a', 'near');
        oxphp_publish('b', str_repeat(\"\\xff\", 1 << 20), true); oxphp_publish('{id}', 'own');
        oxphp_disconnect('{id}', 4000, 'bye');"
    );
    run(&one, &code);
    for socket in [&mut near, &mut far] {
        (0..3000).for_each(|it| assert_eq!(socket.text(), it.to_string()));
    }
    assert_eq!(near.text(), "near");
    assert!(far.receive() == Received::Binary(vec![0xff; 1 << 20]));
    assert_eq!(far.text(), "own");
    assert_eq!(far.receive(), Received::Closed(4000, "bye".into()));
    spies.iter_mut().chain([&mut near]).for_each(assert_quiet);
}

#[test]
fn a_stream_resumes_on_the_other_server() {
    let redis = Redis::start();
    let [one, two] = pair([&redis.url(); 2]);
    let mut stream = listen(&one, None);
    assert_eq!(event(&mut stream).0, "data: open");
    run(&one, "oxphp_publish('a', 'seen');");
    let (_, id) = event(&mut stream);
    drop(stream);
    run(&one, "oxphp_publish('a', 'missed');");
    catch_up(&one, &two);
    run(&two, "oxphp_publish('b', 'too');");
    let mut stream = listen(&two, id.as_deref());
    let events = [(); 3].map(|()| event(&mut stream).0);
    assert_eq!(events, ["data: missed", "data: too", "data: open"]);
}

#[test]
fn each_kind_of_purge_reaches_the_other_server() {
    let redis = Redis::start();
    let [one, two] = pair([&redis.url(); 2]);
    let command = || {
        let (mut command, pid) = (Server::builder().command(one.site()), one.supervisor().pid);
        Ended::of(command.args(["cache", "purge", "--tag=a", &format!("--pid={pid}")])).text();
    };
    let purges: [(&dyn Fn(), bool); 4] = [
        (&|| run(&one, "oxphp_cache_purge('a');"), true),
        (&command, true),
        (
            &|| _ = one.request("/page.php?tag=a").body("x").send(),
            true,
        ),
        (&|| run(&one, "oxphp_cache_purge();"), false),
    ];
    for (purge, spares_others) in purges {
        ["a", "b"].iter().for_each(|tag| store(&two, tag));
        purge();
        catch_up(&one, &two);
        assert_eq!(
            [is_hit(&two, "a"), is_hit(&two, "b")],
            [false, spares_others]
        );
    }
}

#[test]
fn presence_spans_servers_that_come_stop_and_die() {
    let redis = Redis::start();
    let one = member(&redis.url()).start();
    let (mut ann, _) = Client::present(&one, "ann");
    let mut two = member(&redis.url()).start();
    wait_until("the newcomer to learn the members", || {
        users(&two) == ["ann"]
    });
    let (mut far_bob, ids) = Client::present(&two, "bob");
    assert_eq!(ids, json!(["ann", "bob"]));
    ann.expect_member("added", "bob");
    let (near_bob, _) = Client::present(&one, "bob");
    let sockets = || ask(&two, "channels/presence-room?info=subscription_count");
    wait_until("three sockets", || sockets()["subscription_count"] == 3);
    drop(near_bob);
    wait_until("two sockets", || sockets()["subscription_count"] == 2);
    ann.assert_quiet();
    far_bob.assert_quiet();
    post(&one, "users/bob/terminate_connections", json!({})).assert_status(200);
    assert_eq!(far_bob.socket.wait_for_close(), 4009);
    ann.expect_member("removed", "bob");

    let _cy = Client::present(&two, "cy");
    ann.expect_member("added", "cy");
    store(&one, "a");
    two.signal(Signal::SIGTERM);
    ann.expect_member("removed", "cy");
    assert!(two.wait_for_exit().success());
    one.wait_for_metric(PEERS, 0);
    assert!(is_hit(&one, "a"), "a clean stop has lost no purge");

    let mut three = member(&redis.url()).start();
    let _dee = Client::present(&three, "dee");
    ann.expect_member("added", "dee");
    three.supervisor().signal(Signal::SIGKILL);
    three.wait_for_exit();
    ann.expect_member("removed", "dee");
    wait_until("the cache to be emptied", || !is_hit(&one, "a"));
    assert_eq!(users(&one), ["ann"]);
}

#[test]
fn servers_start_without_redis_and_recover_from_its_restart() {
    let addr = free_addr();
    let [one, two] = [(); 2].map(|()| member(&format!("redis://{addr}")).start());
    let (mut ann, _) = Client::present(&one, "ann");
    let mut stream = listen(&two, None);
    let (_, mut position) = event(&mut stream);
    for user in ["bob", "cy"] {
        one.wait_for_metric(CONNECTED, 0);
        two.wait_for_metric(CONNECTED, 0);
        trigger(&one, "presence-room", "local");
        ann.expect("local");
        let (guest, _) = Client::present(&two, user);
        store(&two, "a");

        let redis = Redis::start_at(addr, &[]);
        ann.expect_member("added", user);
        wait_until("both to be known", || users(&two) == ["ann", user]);
        assert!(!is_hit(&two, "a"));
        let mut resumed = listen(&two, position.as_deref());
        assert_eq!(event(&mut resumed).0, "event: gap|data:");
        catch_up(&one, &two);
        position = event(&mut resumed).1;
        drop((redis, guest));
        ann.expect_member("removed", user);
    }
}

#[test]
fn a_server_whose_redis_hangs_drops_messages_and_makes_up_for_its_purges() {
    let redis = Redis::start();
    let relay = Relay::to_port(redis.addr);
    let [one, two] = pair([&format!("redis://{}", relay.addr()), &redis.url()]);
    let mut socket = connect(&one, "topics[]=a");
    let _ann = Client::present(&one, "ann");
    relay.hold.engage();
    let flood =
        "$x = str_repeat('x', 1 << 20); for ($i = 0; $i < 150; $i++) oxphp_publish('b', $x);";
    run(&one, &format!("{flood} oxphp_publish('a', 'local');"));
    assert_eq!(socket.text(), "local");
    assert!(one.metric("oxphp_cluster_unsent_total") > 50);
    one.wait_for_metric(CONNECTED, 0);
    two.wait_for_log("Another server has fallen silent");
    assert!(users(&two).is_empty());

    store(&two, "a");
    run(&one, "oxphp_cache_purge('a');");
    relay.hold.release();
    wait_until("the purge to be made up for", || !is_hit(&two, "a"));
    wait_until("the member to be back", || users(&two) == ["ann"]);
}

#[test]
fn other_databases_other_sites_and_junk_have_no_effect() {
    let redis = Redis::start();
    let [one, two] = pair([&format!("{}/1", redis.url()); 2]);
    let stranger = member(&format!("{}/2", redis.url())).start();
    stranger.wait_for_metric(CONNECTED, 1);
    let mut socket = connect(&two, "topics[]=a");
    run(&stranger, "oxphp_publish('a', 'other database');");
    // A heading, and then for this site: text that is not, a member of a public channel, nonsense.
    let packets = [
        r"junk",
        r"\1\5\0\0\7default\0\1\1a\1\xff\0\1\0",
        r"\1\5\0\0\7default\2\1a\1u\1\0011",
        r"\1\5\0\0\7default\x63",
    ];
    let port = redis.addr.port();
    for packet in packets {
        let code = format!(
            "$redis = new Redis(); $redis->connect('127.0.0.1', {port}); $redis->publish('oxphp:1', \"{packet}\");"
        );
        run(&stranger, &code);
    }
    two.wait_for_metric("oxphp_cluster_refused_total", packets.len() as u64);
    assert_eq!(ask(&two, "channels"), json!({ "channels": {} }));

    let mut sites = Neighbours::new();
    sites.top = format!("cluster_redis_url = '{}/1'", redis.url());
    if let Some(server) = sites.start() {
        server.wait_for_log("Connected to the cluster's Redis");
        php(&server, "shop", "oxphp_publish('a', 'other site');");
    }
    run(&one, "oxphp_publish('a', 'own');");
    assert_eq!(socket.text(), "own");
}

#[test]
fn redis_is_reached_by_tls_or_a_socket_and_its_password_stays_secret() {
    let (files, tls) = (Site::builder().build(), free_addr());
    let extensions = ["subjectAltName=IP:127.0.0.1", "basicConstraints=CA:FALSE"];
    let options = [
        "rsa:2048",
        "-addext",
        extensions[0],
        "-addext",
        extensions[1],
    ];
    let certificate = Certificate::with_key(&files, "redis", &options);
    fs::set_permissions(&certificate.key, Permissions::from_mode(0o644)).unwrap();
    let socket = files.tmp().join("redis.sock");
    let options = format!(
        "--requirepass pa55word --unixsocket {} --unixsocketperm 777 --tls-port {} --tls-auth-clients no --tls-cert-file {} --tls-key-file {}",
        socket.display(),
        tls.port(),
        certificate.chain.display(),
        certificate.key.display(),
    );
    let redis = Redis::start_at(free_addr(), &Vec::from_iter(options.split(' ')));
    let by_tls = member(&format!("rediss://:pa55word@{tls}"));
    let one = by_tls
        .clone()
        .env("SSL_CERT_FILE", &certificate.chain)
        .start();
    let two = member(&format!("unix://{}?pass=pa55word", socket.display())).start();
    one.wait_for_metric(PEERS, 1);
    catch_up(&one, &two);
    assert_eq!(
        in_request(&one, "return getenv('CLUSTER_REDIS_URL');"),
        false
    );

    let refused = [
        by_tls,
        member(&format!("redis://:pa55word2@{}", redis.addr)),
    ];
    let refused = refused.map(|it| it.start());
    (refused.iter()).for_each(|it| _ = it.wait_for_log("Cannot reach CLUSTER_REDIS_URL"));
    for server in [&one, &two].into_iter().chain(&refused) {
        assert_eq!(server.log().count("pa55word"), 0);
        assert!(!server.internal().get("/config").text().contains("pa55word"));
    }
    let log = member("http://:pa55word@127.0.0.1").fail_to_start();
    log.expect("ERROR", "CLUSTER_REDIS_URL is invalid");
    assert_eq!(log.count("pa55word"), 0);
}
