//! Who can publish, and whom a message reaches.

use super::*;
use crate::command_line::Ended;
use crate::isolation::{Neighbours, SHOP_ID, php};

#[test]
fn subscriptions_can_change_and_an_id_reaches_only_its_connection() {
    realtime().in_every_routing(|server| {
        let mut socket = connect(server, "topics[]=a&topics[]=a&topics[]=b");
        let id = id_of(&mut socket);
        let mut spy = connect(server, &format!("topics[]={id}"));
        let code = format!(
            "oxphp_publish('a', '1'); oxphp_publish('c', 'early');
            oxphp_subscribe('{id}', 'c', 'd'); oxphp_unsubscribe('{id}', 'a', 'never');
            foreach (['a', 'b', 'c', 'd'] as $topic) oxphp_publish($topic, $topic);
            oxphp_publish('{id}', 'own'); oxphp_subscribe('gone', 'a'); oxphp_disconnect('gone');"
        );
        run(server, &code);
        assert_eq!([(); 5].map(|()| socket.text()), ["1", "b", "c", "d", "own"]);
        assert_quiet(&mut socket);
        assert_quiet(&mut spy);
    });
}

#[test]
fn a_task_a_coroutine_and_a_fork_can_publish() {
    let task = "<?php oxphp_async_await(oxphp_async(fn () => oxphp_publish('a', 'hello')));";
    let server = realtime()
        .env("ASYNC_WORKERS", "1")
        .file("task.php", task)
        .start();
    let mut socket = connect(&server, "topics[]=a");
    let sources = [
        "require 'task.php';",
        "OxPHP\\go(fn () => oxphp_publish('a', 'hello'));",
        "if ($child = pcntl_fork()) pcntl_waitpid($child, $status); else { oxphp_publish('a', 'hello'); exit; }",
    ];
    for code in sources {
        run(&server, code);
        assert_eq!(socket.text(), "hello", "{code}");
    }
}

#[test]
fn a_burst_reaches_every_reader_whole_and_in_one_order() {
    let server = realtime().workers(2).start();
    let sockets = [(); 8].map(|()| connect(&server, "topics[]=a"));
    let burst = |name| format!("for ($i = 0; $i < 5000; $i++) oxphp_publish('a', \"{name}$i\");");
    let publishers = ["x", "y"].map(|name| server.request("/run.php").body(burst(name)).spawn());
    let readers = sockets.map(|mut socket| {
        std::thread::spawn(move || Vec::from_iter((0..10_000).map(|_| socket.text())))
    });
    let seen = readers.map(|it| it.join().unwrap());
    assert!(seen.iter().all(|it| *it == seen[0]));
    let of_x = seen[0]
        .iter()
        .filter_map(|it| it.strip_prefix('x')?.parse::<u32>().ok());
    assert!(of_x.eq(0..5000));
    assert_eq!(publishers.map(|it| it.finish().status), [200; 2]);
}

#[test]
fn a_large_topic_reaches_everyone_in_order_with_their_own_messages() {
    let server = realtime().start();
    let mut sockets = Vec::from_iter((0..300).map(|_| connect(&server, "topics[]=a")));
    let ids = Vec::from_iter(sockets.iter_mut().step_by(3).map(id_of));
    for len in [1, 20_000] {
        let code = format!(
            "oxphp_publish('a', str_repeat('x', {len})); oxphp_publish('a', str_repeat('y', {len}));
            foreach ({} as $id) oxphp_publish($id, 'own'); oxphp_publish('a', 'last');",
            json!(ids)
        );
        run(&server, &code);
        for (index, socket) in sockets.iter_mut().enumerate() {
            assert!([socket.text(), socket.text()] == ["x", "y"].map(|it| it.repeat(len)));
            if index % 3 == 0 {
                assert_eq!(socket.text(), "own");
            }
            assert_eq!(socket.text(), "last");
        }
    }
}

fn with_sockets() -> Neighbours {
    let sites = Neighbours::new();
    let script = "<?php if ($e = oxphp_websocket_event()) oxphp_publish($e->connection, $e->data);
        else oxphp_publish($id = oxphp_websocket_accept(['news']), $id);";
    for name in ["shop", "blog"] {
        sites.write(&format!("{name}/public/socket.php"), script);
    }
    sites
}

/// A socket of the shop and one of the blog, with the id of the second.
fn both(server: &Server) -> ([WebSocket; 2], String) {
    let open = |name| WebSocket::try_open(server, "/socket.php", &[&format!("Host: {name}.test")]);
    let mut sockets = ["shop", "blog"].map(|name| open(name).unwrap());
    let [_, id] = sockets.each_mut().map(WebSocket::text);
    (sockets, id)
}

#[test]
fn topics_and_ids_belong_to_their_site_and_its_mounts() {
    let mut sites = with_sockets();
    sites.shop += "mount = [{ path = '/tool', dir = 'shop/tool' }]\n";
    sites.write(
        "shop/tool/send.php",
        "<?php oxphp_publish('news', 'from the mount');",
    );
    let Some(server) = sites.start() else { return };
    let ([mut shop, mut blog], blogs_id) = both(&server);
    let code = format!(
        "oxphp_publish('news', 'sale'); oxphp_publish('{blogs_id}', 'psst'); oxphp_disconnect('{blogs_id}');"
    );
    php(&server, "shop", &code);
    crate::isolation::request(&server, "shop", "/tool/send.php").send();
    assert_eq!([shop.text(), shop.text()], ["sale", "from the mount"]);
    assert_quiet(&mut blog);
}

#[test]
fn a_background_process_publishes_to_its_site() {
    let mut sites = with_sockets();
    sites.shop += "process = [{ command = 'job' }]\n";
    let job = "<?php while (!file_exists('gate')) usleep(5000); oxphp_publish('news', 'done'); sleep(600);";
    sites.write("shop/job", job);
    let Some(server) = sites.start() else { return };
    let ([mut shop, mut blog], _) = both(&server);
    sites.write("shop/gate", "");
    assert_eq!(shop.text(), "done");
    assert_quiet(&mut blog);
}

#[test]
fn a_script_publishes_to_the_one_site_that_is_meant_or_fails() {
    let sites = with_sockets();
    let script = "<?php try { oxphp_publish('news', str_repeat('x', (int) $argv[1])); }
        catch (Exception $error) { fwrite(STDERR, $error->getMessage()); exit(3); }";
    for folder in ["shop", "blog", "elsewhere"] {
        sites.write(&format!("{folder}/send"), script);
    }
    let Some(server) = sites.start() else { return };
    sites.set_mode("blog", 0o755);
    let ([mut shop, mut blog], _) = both(&server);
    let (as_shop, pid) = (
        format!("--user={SHOP_ID}:{SHOP_ID}"),
        server.supervisor().pid,
    );
    let send = |user: &str, folder: &str, site: &str, len: usize| {
        let mut command = Server::builder()
            .env("OXPHP_SITE", site)
            .command(server.site());
        let command = command
            .args(["run", user])
            .arg(sites.path(folder).join("send"));
        Ended::of(command.arg(len.to_string()))
    };
    send(&as_shop, "shop", "", 1).text();
    send("--user=root", "elsewhere", &format!("shop@{pid}"), 2).text();
    send(&as_shop, "blog", "", 3).assert_fails(3, "No running site of this user contains");
    send(&as_shop, "shop", &format!("blog@{pid}"), 4).assert_fails(3, "matches OXPHP_SITE");
    send("--user=root", "elsewhere", "", 5).assert_fails(3, "name one in OXPHP_SITE");
    send("--user=root", "elsewhere", &format!("@{pid}"), 6).assert_fails(3, "Several sites");
    for len in [(1 << 20) + 1, 10 << 20] {
        send(&as_shop, "shop", "", len).assert_fails(3, "REALTIME_MAX_MESSAGE_BYTES");
    }
    assert_eq!([shop.text(), shop.text()], ["x", "xx"]);
    assert_quiet(&mut shop);
    assert_quiet(&mut blog);
}
