<?php
$event = oxphp_websocket_event();
if ($event === null) {
    oxphp_websocket_accept(['room']);
} elseif ($event->type === 'message') {
    oxphp_publish(isset($_GET['echo']) ? $event->connection : 'room', $event->data);
}
