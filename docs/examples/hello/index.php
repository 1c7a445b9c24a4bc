<?php

declare(strict_types=1);

function escape(mixed $text): string
{
    return htmlspecialchars(is_string($text) ? $text : '');
}

?>
<!doctype html>
<meta charset="utf-8">
<title>oxphp</title>
<link rel="stylesheet" href="/style.css">
<h1>Hello, <?= escape($_GET['name'] ?? 'world') ?>!</h1>
<p>
  PHP <?= PHP_VERSION ?> on <?= PHP_SAPI ?>, worker <?= oxphp_worker_id() ?>,
  request <code><?= escape(oxphp_request_id()) ?></code>.
</p>
<form><input name="name" placeholder="Your name"> <button>Greet</button></form>
