<?php
// Debian's packages, found on the include path, stand in for a vendor folder.

require_once 'Illuminate/autoload.php';
require_once __DIR__ . '/../app/HttpKernel.php';
require_once __DIR__ . '/../app/Routes.php';
