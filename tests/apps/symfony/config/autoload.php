<?php
// Debian's packages, found on the include path, stand in for a vendor folder.

require_once 'Symfony/Bundle/FrameworkBundle/autoload.php';
require_once 'Symfony/Bundle/TwigBundle/autoload.php';
require_once __DIR__ . '/../src/Kernel.php';
require_once __DIR__ . '/../src/Guestbook.php';
