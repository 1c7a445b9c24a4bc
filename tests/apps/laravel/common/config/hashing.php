<?php

// The cost of the stored hashes. With another, a login would hash the password anew.
return ['driver' => 'bcrypt', 'bcrypt' => ['rounds' => 4]];
