<?php
// Waits 50 ms in the way that `via` names. Connections are kept: by PHP in a classic script, and in
// a list of idle ones by a resident worker.

function connect(string $via, string $peer, bool $persistent): mixed
{
    return match ($via) {
        'sleep' => true,
        'socket' => stream_socket_client("tcp://$peer"),
        'curl' => curl_init("http://$peer/"),
        'mysql' => new PDO("mysql:unix_socket=$peer;user=root", options: [PDO::ATTR_PERSISTENT => $persistent]),
        'pgsql' => new PDO("pgsql:host=$peer;user=postgres", options: [
            PDO::ATTR_PERSISTENT => $persistent,
            PDO::ATTR_EMULATE_PREPARES => true,
        ]),
        'redis' => (function () use ($peer, $persistent): Redis {
            [$host, $port] = explode(':', $peer);
            $redis = new Redis();
            $persistent ? $redis->pconnect($host, (int) $port) : $redis->connect($host, (int) $port);
            return $redis;
        })(),
    };
}

/** A database takes a while to let a thousand clients in. */
function connect_patiently(string $via, string $peer, bool $persistent): mixed
{
    for ($tries = 1; ; $tries++) {
        try {
            return connect($via, $peer, $persistent);
        } catch (PDOException $error) {
            $tries < 20 ? usleep(100_000) : throw $error;
        }
    }
}

function wait_on(string $via, mixed $link): void
{
    $is_done = match ($via) {
        'sleep' => usleep(50_000) === null,
        'socket' => fwrite($link, "GET / HTTP/1.1\r\n\r\n") && str_ends_with(fread($link, 1024), 'done'),
        'curl' => curl_setopt($link, CURLOPT_RETURNTRANSFER, true) && curl_exec($link) === 'done',
        'mysql' => $link->query('SELECT SLEEP(0.05)')->fetchAll() !== [],
        'pgsql' => $link->query('SELECT pg_sleep(0.05)')->fetchAll() !== [],
        'redis' => $link->rawCommand('BLPOP', 'empty', '0.05') === [],
    };
    http_response_code($is_done ? 200 : 502);
    echo 'done';
}

if (!function_exists('oxphp_worker')) {
    wait_on($_GET['via'], connect_patiently($_GET['via'], $_GET['peer'], true));
    return;
}

$idle = [];
oxphp_worker(function () use (&$idle): void {
    $link = array_pop($idle) ?? connect_patiently($_GET['via'], $_GET['peer'], false);
    wait_on($_GET['via'], $link);
    $idle[] = $link;
});
