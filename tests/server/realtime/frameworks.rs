//! A controller holds a WebSocket or an event stream, under its framework's preset.

use test_support::Site;

use super::*;

/// The body of a controller, in which `$user` comes from the request's cookie.
const SOCKET: &str = "$event = oxphp_websocket_event();
    if (!$event) oxphp_websocket_accept(['room'], $user);
    elseif ($event->type === 'message') oxphp_publish('room', \"$event->context/$user: $event->data\");";

const STREAM: &str = "oxphp_event_stream(['room']); oxphp_publish('room', 'listening');";

fn check(framework: &str, path: &str, code: &str) {
    let site = Site::builder().app(framework).file(path, code).build();
    let server = Server::builder().workers(1).start_preset(framework, &site);
    let open = |cookie| WebSocket::try_open(&server, "/socket", &[cookie]).unwrap();
    let mut sockets = ["Cookie: user=ann", "Cookie: user=bob"].map(open);
    let mut stream = server.request("/room").spawn();
    for (speaker, expected) in [
        (None, "listening"),
        (Some(0), "ann/ann: hi"),
        (Some(1), "bob/bob: hi"),
    ] {
        speaker.inspect(|&it: &usize| _ = sockets[it].send("hi"));
        assert_eq!(sockets.each_mut().map(WebSocket::text), [expected; 2]);
        while stream.read_line() != format!("data: {expected}") {}
    }
}

#[test]
fn in_laravel() {
    let routes = format!(
        r"<?php use Illuminate\Support\Facades\Route;
        Route::get('/socket', function () {{ $user = request()->cookie('user'); {SOCKET} }});
        Route::get('/room', function () {{ {STREAM} return response()->noContent(); }});"
    );
    check("laravel", "../routes/web.php", &routes);
}

#[test]
fn in_symfony() {
    let controller = format!(
        r"<?php namespace App;
        use Symfony\Component\HttpFoundation\{{Request, Response}};
        use Symfony\Component\Routing\Attribute\Route;
        #[\Symfony\Component\HttpKernel\Attribute\AsController]
        class Room {{
            #[Route('/socket')]
            function socket(Request $request) {{ $user = $request->cookies->get('user'); {SOCKET} return new Response(); }}
            #[Route('/room')]
            function stream() {{ {STREAM} return new Response(); }}
        }}"
    );
    check("symfony", "../src/Room.php", &controller);
}
