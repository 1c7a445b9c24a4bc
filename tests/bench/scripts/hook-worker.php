<?php
// Answers with the microseconds that one socket operation takes, while `parked` coroutines wait.

function socket_pairs(int $count): array
{
    return array_map(
        fn (): array => stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0),
        array_fill(0, $count, null),
    );
}

/** The median leaves out the steps during which another process had the CPU. */
function micros_each(int $times, callable $step): float
{
    $nanos = [];
    for ($done = 0; $done < $times; $done++) {
        $start = hrtime(true);
        $step();
        $nanos[] = hrtime(true) - $start;
    }
    sort($nanos);
    return $nanos[intdiv($times, 2)] / 1000;
}

function round_trip(string $peer, int $parked): float
{
    $pairs = socket_pairs($parked);
    foreach ($pairs as [$ours]) {
        OxPHP\Coroutine::create(fn (): string => fread($ours, 1));
    }
    $link = stream_socket_client("tcp://$peer");
    $micros = micros_each(2000, fn (): bool => fwrite($link, 'x') && fread($link, 1) === 'x' or throw new Error());
    foreach ($pairs as [, $theirs]) {
        fwrite($theirs, 'x');
    }
    return $micros;
}

function select_ready(int $count): float
{
    $pairs = socket_pairs($count);
    foreach ($pairs as [, $theirs]) {
        fwrite($theirs, 'x');
    }
    $streams = array_column($pairs, 0);
    return micros_each(200, fn (): bool => stream_select($streams, $none, $none, 1) === $count or throw new Error());
}

oxphp_worker(function (): void {
    echo isset($_GET['ready']) ? select_ready((int) $_GET['ready']) : round_trip($_GET['peer'], (int) $_GET['parked']);
});
