<?php
// A chat. Run it with: oxphp serve docs/examples/chat

declare(strict_types=1);

$announce = fn (string $name, string $text) => oxphp_publish(
    'chat',
    json_encode(['name' => $name, 'text' => $text], JSON_THROW_ON_ERROR | JSON_INVALID_UTF8_SUBSTITUTE),
);

$event = oxphp_websocket_event();
if ($event?->type === 'message') {
    $announce($event->context, substr($event->data, 0, 2000));
} elseif ($event?->type === 'close') {
    $announce($event->context, 'has left');
} elseif (strcasecmp($_SERVER['HTTP_UPGRADE'] ?? '', 'websocket') === 0) {
    // A real application would take the name from its session, and answer 403 without one.
    $name = is_string($_GET['name'] ?? null) ? substr($_GET['name'], 0, 40) : 'Guest';
    oxphp_websocket_accept(['chat'], context: $name);
    $announce($name, 'has joined');
} else {
    readfile(__DIR__ . '/page.html');
}
