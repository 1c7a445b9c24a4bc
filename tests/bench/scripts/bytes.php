<?php echo str_repeat('0123456789', intdiv((int) $_GET['size'], 10));
