<!doctype html>
<html lang="{{ app()->getLocale() }}">
<title>{{ config('app.name') }}</title>
{{-- About 70 KB, like the start page of a new project with its inlined style sheet. --}}
<style>{!! str_repeat(".room { display: flex; margin: 0 auto; padding: 1rem; color: #334; }\n", 1000) !!}</style>
<ul>
    @foreach ($rooms as $room)
        <li class="room">Room {{ $room }}</li>
    @endforeach
</ul>
<a href="{{ route('guestbook') }}">Guest book</a>
</html>
