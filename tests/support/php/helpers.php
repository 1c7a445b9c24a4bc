<?php
// How scripts and tests signal each other. Load with: require_once 'helpers.php';
// A resident worker loads this once for all its requests, so nothing here may keep state.

const SIGNALS = __DIR__ . '/../signals';

/** Leaves a value for Site::mark(). The rename keeps a test from reading half of it. */
function mark(string $name, string $value = ''): void
{
    $draft = SIGNALS . "/$name." . getmypid() . '.draft';
    file_put_contents($draft, $value);
    rename($draft, SIGNALS . "/$name.mark");
}

/** Announces itself to Site::wait_for_arrival(), then waits for Site::open_gate(). */
function wait_at_gate(string $name, string $sleep = 'usleep'): void
{
    mark("$name.arrived", (string) getmypid());
    while (!file_exists(SIGNALS . "/$name.gate")) {
        $sleep(2000);
    }
}

/** As wait_at_gate(), but a resident worker runs other requests meanwhile. */
function park_at_gate(string $name): void
{
    wait_at_gate($name, 'oxphp_usleep');
}

/** Answers with a value for Response::json(). */
function reply(mixed $value): void
{
    header('Content-Type: application/json');
    echo json_encode($value, JSON_THROW_ON_ERROR | JSON_INVALID_UTF8_SUBSTITUTE);
}

/** Leaves the mark "$name.end" from a shutdown function, saying how the request ended. */
function mark_end(string $name): void
{
    register_shutdown_function(fn () => mark("$name.end", json_encode([
        'status' => connection_status(),
        'error' => error_get_last()['message'] ?? null,
    ])));
}
