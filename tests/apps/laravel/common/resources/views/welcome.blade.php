<!doctype html>
<title>Welcome</title>
<p>Visit {{ $visits }}</p>
<ul>
    @foreach ($rooms as $room)
        <li>Room {{ $room }}</li>
    @endforeach
</ul>
<a href="{{ route('guestbook') }}">Guest book</a>
