<?php oxphp_worker(static function () { echo "Hello, {$_GET['name']}\n"; });
