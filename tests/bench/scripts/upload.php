<?php echo stream_copy_to_stream(fopen('php://input', 'r'), fopen('/dev/null', 'w'));
