<?php
// Runs the script that the URL names, so that one fixture serves in framework routing too.

require __DIR__ . preg_replace('~(\.php)/.*~', '$1', explode('?', $_SERVER['REQUEST_URI'])[0]);
