<?php
// For opcache.preload: what Symfony itself recommends, and every class that the measured route uses.

require __DIR__ . '/vendor/autoload.php';

foreach (glob(__DIR__ . '/var/cache/prod/*.preload.php') as $file) {
    require $file;
}
foreach (json_decode(file_get_contents(__DIR__ . '/classes.json')) as $name) {
    class_exists($name);
}
