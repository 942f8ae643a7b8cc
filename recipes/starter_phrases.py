"""What Tatoeba's sentences lack: labels, a program's messages, units and times of day.

The words and templates here are model-written. N1 is what the model reads for a placeholder, or
for a number with its unit.
"""

import random
from collections.abc import Iterator

Pair = tuple[str, str]

# English, its participle; German, its participle
VERBS = """
save saved speichern gespeichert; open opened öffnen geöffnet; close closed schließen geschlossen
delete deleted löschen gelöscht; remove removed entfernen entfernt; add added hinzufügen hinzugefügt
edit edited bearbeiten bearbeitet; create created erstellen erstellt; copy copied kopieren kopiert
move moved verschieben verschoben; rename renamed umbenennen umbenannt
print printed drucken gedruckt; send sent senden gesendet; load loaded laden geladen
read read lesen gelesen; find found finden gefunden; write written schreiben geschrieben
show shown anzeigen angezeigt; hide hidden ausblenden ausgeblendet
select selected auswählen ausgewählt; change changed ändern geändert
update updated aktualisieren aktualisiert; download downloaded herunterladen heruntergeladen
upload uploaded hochladen hochgeladen; install installed installieren installiert
import imported importieren importiert; export exported exportieren exportiert
share shared teilen geteilt; check checked prüfen geprüft; enable enabled aktivieren aktiviert
disable disabled deaktivieren deaktiviert; reset reset zurücksetzen zurückgesetzt
restore restored wiederherstellen wiederhergestellt; confirm confirmed bestätigen bestätigt
enter entered eingeben eingegeben; replace replaced ersetzen ersetzt
insert inserted einfügen eingefügt; sort sorted sortieren sortiert; start started starten gestartet
use used verwenden verwendet; apply applied anwenden angewendet
discard discarded verwerfen verworfen; manage managed verwalten verwaltet
ignore ignored ignorieren ignoriert; skip skipped überspringen übersprungen
lock locked sperren gesperrt; accept accepted annehmen angenommen
cancel cancelled abbrechen abgebrochen; overwrite overwritten überschreiben überschrieben
run run ausführen ausgeführt
"""
# English singular and plural; the German gender, singular and plural
NOUNS = """
file files f Datei Dateien; folder folders m Ordner Ordner
directory directories n Verzeichnis Verzeichnisse; document documents n Dokument Dokumente
page pages f Seite Seiten; image images n Bild Bilder; message messages f Nachricht Nachrichten
account accounts n Konto Konten; user users m Benutzer Benutzer
password passwords n Passwort Passwörter; address addresses f Adresse Adressen
link links m Link Links; setting settings f Einstellung Einstellungen
option options f Option Optionen; item items n Element Elemente
change changes f Änderung Änderungen; list lists f Liste Listen; table tables f Tabelle Tabellen
line lines f Zeile Zeilen; column columns f Spalte Spalten; window windows n Fenster Fenster
project projects n Projekt Projekte; task tasks f Aufgabe Aufgaben; note notes f Notiz Notizen
comment comments m Kommentar Kommentare; contact contacts m Kontakt Kontakte
group groups f Gruppe Gruppen; photo photos n Foto Fotos; video videos n Video Videos
report reports m Bericht Berichte; profile profiles n Profil Profile
order orders f Bestellung Bestellungen; product products n Produkt Produkte
result results n Ergebnis Ergebnisse; error errors m Fehler Fehler
warning warnings f Warnung Warnungen; value values m Wert Werte; key keys m Schlüssel Schlüssel
entry entries m Eintrag Einträge; device devices n Gerät Geräte; package packages n Paket Pakete
program programs n Programm Programme; command commands m Befehl Befehle
version versions f Version Versionen; filter filters m Filter Filter
template templates f Vorlage Vorlagen; bookmark bookmarks n Lesezeichen Lesezeichen
tab tabs m Tab Tabs; connection connections f Verbindung Verbindungen
server servers m Server Server; field fields n Feld Felder; language languages f Sprache Sprachen
attachment attachments m Anhang Anhänge; format formats n Format Formate
notification notifications f Benachrichtigung Benachrichtigungen
attempt attempts m Versuch Versuche; request requests f Anfrage Anfragen
argument arguments n Argument Argumente; text texts m Text Texte
category categories f Kategorie Kategorien; draft drafts m Entwurf Entwürfe
invoice invoices f Rechnung Rechnungen
"""
ADJECTIVES = """
new neu; invalid ungültig; unknown unbekannt; empty leer; current aktuell; missing fehlend; old alt
selected ausgewählt; unread ungelesen; next nächst; last letzt; previous vorherig
available verfügbar
"""
LABELS = """
Help=Hilfe; Back=Zurück; Next=Weiter; Continue=Weiter; Home=Startseite; Search=Suchen; Quit=Beenden
Exit=Beenden; Undo=Rückgängig; Redo=Wiederholen; Cut=Ausschneiden; Paste=Einfügen; View=Ansicht
Done=Fertig; Yes=Ja; No=Nein; Preferences=Einstellungen; Tools=Werkzeuge; Menu=Menü; Name=Name
Title=Titel; Date=Datum; Size=Größe; Type=Typ; Status=Status; Description=Beschreibung
Details=Details; Overview=Übersicht; Log in=Anmelden; Log out=Abmelden; Sign in=Anmelden
Sign out=Abmelden; Sign up=Registrieren; Login=Anmeldung; Username=Benutzername; Email=E-Mail
Submit=Absenden; Retry=Erneut versuchen; Try again=Erneut versuchen; Refresh=Aktualisieren
Reply=Antworten; Preview=Vorschau; Privacy=Datenschutz; Security=Sicherheit; About us=Über uns
Contact us=Kontakt; Learn more=Mehr erfahren; Read more=Weiterlesen; Loading=Wird geladen
Please wait=Bitte warten; Welcome=Willkommen; Save as=Speichern unter; Select all=Alles auswählen
Zoom in=Vergrößern; Zoom out=Verkleinern; Full screen=Vollbild; Properties=Eigenschaften
General=Allgemein; Advanced=Erweitert; Default=Standard; Usage=Verwendung; Contents=Inhalt
Introduction=Einleitung; Summary=Zusammenfassung; Example=Beispiel; Installation=Installation
License=Lizenz; Price=Preis; Total=Summe; First name=Vorname; Last name=Nachname
Shopping cart=Warenkorb; Add to cart=In den Warenkorb; Stop=Stopp
Forgot your password?=Passwort vergessen?; Permission denied=Zugriff verweigert; Play=Abspielen
Clear=Leeren; Out of memory=Nicht genug Speicher; Getting started=Erste Schritte
Finish=Fertigstellen; Browse=Durchsuchen
"""
MESSAGES = """
{Verb} {noun}|{Nomen} {verben}
{Verb} {nouns}|{Nomina} {verben}
{Verb} all {nouns}|Alle {Nomina} {verben}
{Verb} this {noun}?|{Diesen} {Nomen} {verben}?
{Verb} N1|N1 {verben}
{Noun} {verbed}|{Nomen} {geverbt}
{Noun} not {verbed}|{Nomen} nicht {geverbt}
No {nouns} {verbed}|Keine {Nomina} {geverbt}
{count} {nouns} {verbed}|{count} {Nomina} {geverbt}
{count} {nouns} were {verbed} in N1.|{count} {Nomina} wurden in N1 {geverbt}.
The {noun} N1 has been {verbed}.|{Der} {Nomen} N1 wurde {geverbt}.
The {noun} could not be {verbed}.|{Der} {Nomen} konnte nicht {geverbt} werden.
Cannot {verb} {noun} N1|{Nomen} N1 kann nicht {geverbt} werden
cannot {verb} N1 in N2|N1 kann nicht in N2 {geverbt} werden
Could not {verb} the {noun}|{Der} {Nomen} konnte nicht {geverbt} werden
failed to {verb} {noun} N1|{Nomen} N1 konnte nicht {geverbt} werden
Unable to {verb} N1.|N1 kann nicht {geverbt} werden.
Do you want to {verb} {count} {nouns}?|Möchten Sie {count} {Nomina} {verben}?
do not {verb} {nouns}|{Nomina} nicht {verben}
{Adjective} {noun}|{Adjektiver} {Nomen}
{adjective} {noun} N1|{adjektiver} {Nomen} N1
{Adjective} {nouns}|{Adjektive} {Nomina}
You have {count} {adjective} {nouns}.|Sie haben {count} {adjektive} {Nomina}.
There are {count} {nouns} in N1.|Es gibt {count} {Nomina} in N1.
Only {count} {nouns} left.|Nur noch {count} {Nomina} übrig.
{count} {nouns}|{count} {Nomina}
{count} {noun}|{count} {Nomen}
{Noun} {count} of {other}|{Nomen} {count} von {other}
{Noun} N1 does not exist|{Nomen} N1 existiert nicht
"""
MEASURES = """
Take N1 twice a day.|Nehmen Sie zweimal täglich N1.
Take N1 every morning.|Nehmen Sie jeden Morgen N1.
Add N1 of {stuff}.|Fügen Sie N1 {Stoff} hinzu.
We need N1 of {stuff}.|Wir brauchen N1 {Stoff}.
She bought N1 of {stuff}.|Sie kaufte N1 {Stoff}.
Mix N1 of {stuff} with N2 of water.|Mischen Sie N1 {Stoff} mit N2 Wasser.
Use {count} grams of {stuff}.|Verwenden Sie {count} Gramm {Stoff}.
It holds {count} litres of {stuff}.|Es fasst {count} Liter {Stoff}.
The {thing} weighs N1.|{Das_Ding} wiegt N1.
The {thing} costs N1.|{Das_Ding} kostet N1.
The {thing} is N1 long and N2 wide.|{Das_Ding} ist N1 lang und N2 breit.
The {thing} is {count} metres high.|{Das_Ding} ist {count} Meter hoch.
The {thing} is approx. {count} years old.|{Das_Ding} ist ca. {count} Jahre alt.
The {thing} is worth {count} euros.|{Das_Ding} ist {count} Euro wert.
The {place} covers N1.|{Der_Ort} umfasst N1.
The {place} is N1 away.|{Der_Ort} ist N1 entfernt.
The price {rose} by N1.|Der Preis {stieg} um N1.
Sales {rose} from N1 to N2.|Der Umsatz {stieg} von N1 auf N2.
The temperature {rose} to N1.|Die Temperatur {stieg} auf N1.
The revenue {rose} to {count} dollars.|Der Umsatz {stieg} auf {count} Dollar.
N1 of the people live here.|N1 der Menschen leben hier.
The {place} opens at {time}.|{Der_Ort} öffnet um {time} Uhr.
The {place} closes at {time}.|{Der_Ort} schließt um {time} Uhr.
The {place} is open from {time} to {later}.|{Der_Ort} ist von {time} bis {later} Uhr geöffnet.
The {place} is closed until {time}.|{Der_Ort} ist bis {time} Uhr geschlossen.
Call me between {time} and {later}.|Ruf mich zwischen {time} und {later} Uhr an.
Come before {time}.|Komm vor {time} Uhr.
It is {time}.|Es ist {time} Uhr.
"""
STUFF = """
salt Salz; sugar Zucker; flour Mehl; milk Milch; oil Öl; butter Butter; rice Reis; wine Wein
vinegar Essig; juice Saft; cheese Käse; coffee Kaffee; sand Sand; honey Honig; cream Sahne
"""
THINGS = """
box Die Kiste; table Der Tisch; car Das Auto; bridge Die Brücke; tree Der Baum; wall Die Mauer
boat Das Boot; machine Die Maschine; bed Das Bett; tower Der Turm; stone Der Stein; door Die Tür
"""
PLACES = """
store Das Geschäft; museum Das Museum; park Der Park; bank Die Bank; office Das Büro
library Die Bibliothek; garden Der Garten; school Die Schule; restaurant Das Restaurant
pool Das Schwimmbad
"""


def rows(table: str) -> list[list[str]]:
    return [row.split() for row in table.strip().replace("\n", ";").split(";")]


def clock(rng: random.Random) -> str:
    return f"{rng.randrange(24)}:{rng.randrange(0, 60, 5):02}"


def numeral(rng: random.Random) -> str:
    return str(rng.randrange(2, rng.choice([100, 100, 1000, 10_000])))


def words() -> Iterator[Pair]:
    for label in LABELS.strip().replace("\n", ";").split(";"):
        english, german = label.strip().split("=")
        yield english, german
    for one, many, _, singular, plural in rows(NOUNS):
        yield from [(one.title(), singular), (many.title(), plural)]
    for verb, _, german, _ in rows(VERBS):
        yield verb.title(), german.title()


def filled(templates: str, count: int, rng: random.Random) -> Iterator[Pair]:
    tables = [rows(one) for one in (VERBS, NOUNS, ADJECTIVES, STUFF, THINGS, PLACES)]
    for template in rng.choices(templates.strip().split("\n"), k=count):
        verb, noun, adjective, stuff, thing, place = map(rng.choice, tables)
        gender = "mfn".index(noun[2])
        slots = dict(zip(("verb", "verbed", "verben", "geverbt"), verb, strict=True))
        slots |= dict(zip(("noun", "nouns", "_", "Nomen", "Nomina"), noun, strict=True))
        slots |= {"adjective": adjective[0], "adjektive": adjective[1] + "e"}
        slots |= {"adjektiver": adjective[1] + ("er", "e", "es")[gender]}
        slots |= {name.title(): word[0].upper() + word[1:] for name, word in slots.items()}
        slots |= {
            "Der": ("Der", "Die", "Das")[gender],
            "Diesen": ("Diesen", "Diese", "Dieses")[gender],
        }
        slots |= {"stuff": stuff[0], "Stoff": stuff[1], "thing": thing[0], "place": place[0]}
        slots |= {"Das_Ding": " ".join(thing[1:]), "Der_Ort": " ".join(place[1:])}
        slots["rose"], slots["stieg"] = rng.choice([("rose", "stieg"), ("fell", "fiel")])
        slots |= {
            "count": numeral(rng),
            "other": numeral(rng),
            "time": clock(rng),
            "later": clock(rng),
        }
        english, german = template.format(**slots).split("|")
        yield english, german
